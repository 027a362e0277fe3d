"""Storage that passes the check with which an older gcsfuse starts, so that it mounts as unseen as a newer one does.

Any other request gets the status in the bucket's name, or no answer for the status 0.
"""

import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status = 200 if "maxResults=1&" in self.path else int(re.search(r"/b/status-(\d+)", self.path)[1])
        if not status:
            time.sleep(600)
        self.send_response(status)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")


ThreadingHTTPServer(("127.0.0.1", 9024), Handler).serve_forever()

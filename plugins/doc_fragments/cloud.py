# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Options that every cloud plugin shares."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  project:
    description:
      - The Google Cloud project. Defaults to E(GCP_PROJECT), then to the project of the credentials.
    type: str
  auth_kind:
    description:
      - One of V(application), V(serviceaccount), V(machineaccount) and V(accesstoken). Defaults to E(GCP_AUTH_KIND).
      - Left out, it follows from the credential given, else Application Default Credentials are used.
      - A credential given as an option beats the environment.
    type: str
  service_account_file:
    description:
      - Path of a service-account key or a federation (C(external_account)) file.
        Defaults to E(GCP_SERVICE_ACCOUNT_FILE).
    type: path
  service_account_contents:
    description:
      - The contents of such a file, as JSON text or a dictionary. Defaults to E(GCP_SERVICE_ACCOUNT_CONTENTS).
    type: raw
  access_token:
    description:
      - An OAuth access token. It cannot be renewed, so it must outlive the task. Defaults to E(GCP_ACCESS_TOKEN).
    type: str
  impersonate_service_account:
    description:
      - Email address of a service account to act as, or a comma-separated chain that ends in it.
        Defaults to E(CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT).
    type: str
  api_endpoints:
    description:
      - Other URLs for Google's APIs, by name, such as C(compute) or C(container). They take gcloud's forms, which are
        C(https://HOST/compute/v1/) for C(compute) and C(https://HOST/) for most others.
      - Each defaults to C(CLOUDSDK_API_ENDPOINT_OVERRIDES_<API>).
    type: dict
  timeout:
    description:
      - Bounds the whole task, retries included. Write it like V(90m), V(12h) or a number of seconds.
    type: raw
    default: 1h
requirements:
  - google-api-python-client
  - google-auth
  - requests
"""

    QUERY = r"""
options:
  query:
    description:
      - A JMESPath expression, applied to the list that the module returns. Its value is returned as C(query_result).
    type: str
requirements:
  - jmespath, for O(query)
"""

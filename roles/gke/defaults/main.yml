---
gke_clusters: []
gke_disrupt: never
gke_timeout: 1h

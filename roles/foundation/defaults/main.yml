---
foundation_networks: []
foundation_service_accounts: []
foundation_buckets: []
foundation_apis: []
foundation_disrupt: never
foundation_timeout: 1h

"""`/v1/admin`: administration over the API. Admins change things, and auditors only read.

`gate` decides who gets in, and how often. Every change is in the audit log before it is made.
"""

from vagus.server.api.admin import audit_log, people, policy, server_entries, usage
from vagus.server.api.endpoints import Endpoints

endpoints = Endpoints()
for module in (people, server_entries, policy, usage, audit_log):
    endpoints += module.endpoints

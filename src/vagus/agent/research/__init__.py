"""`vagus research`: a plan of sub-questions on the one loop, and a report whose claims are checked.

`inquiry` leads it, `evidence` collects what was retrieved, and `citations` holds the report to it.
"""

"""The routes of the HTTP API, with one module for each page of the app.

Generated clients depend on operation ids, and on the names of parameters, request models and their fields. Each route
therefore sets `operation_id`, which FastAPI would otherwise derive from the name of its function. A route's docstring
is its description in the OpenAPI document.
"""

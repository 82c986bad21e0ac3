"""A stand-in for the Azure Functions host that runs a custom handler from its real host files.

It follows the host's published source, and has not been compared with a running host. It differs
on purpose where a test would otherwise wait or guess: an envelope reply that would hang the host
fails at once, and `POST /admin/functions/NAME` answers only when the timer has finished.
"""

"""The logs of an application, of the proxy and of evaluation tools, as rows."""

"""Recording a test run, and replaying it."""

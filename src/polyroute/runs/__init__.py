"""Recording a run, in its folder and in MLflow, and finding it again."""

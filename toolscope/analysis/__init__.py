"""Pure functions over records. The fold, the alerts and the dashboard all call these same ones."""

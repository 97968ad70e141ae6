"""Works out what each model call held, and how many tokens each thing was carried for."""

"""Makes a finding's change to a harness's settings, and takes it back."""

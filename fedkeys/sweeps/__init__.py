"""Many runs side by side: `fedkeys sweep`, and the runner that the experiments use too."""

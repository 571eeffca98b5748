workspace(name = "fedcount_workspace")

"""`recovery`: how well the estimates have found the components and their supports."""

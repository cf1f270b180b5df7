"""Finding in the data what a model leaves open: kinds, states and cuts."""

"""Results and networks as terminal text, HTML, Graphviz pictures and plots. Import the module that is needed."""

"""The methods that go by a score: trees, hill climbing and annealing."""

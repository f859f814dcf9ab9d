"""How far an object can be trusted, judged without the truth."""

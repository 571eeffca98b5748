"""Tables, in every form that they are shown in, and charts."""

"""What a trained layer holds: of a checkpoint, of saved arrays, or in an audit."""

from occamlab.functions.space import Space, as_labels

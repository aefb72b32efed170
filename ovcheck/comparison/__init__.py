"""`ovcheck compare`: where a converted, quantized or optimized model departs from its original."""

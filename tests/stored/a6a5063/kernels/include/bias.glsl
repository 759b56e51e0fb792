float biased(float x) { return x + float(BIAS); }

// fine
#if block == 64
const uint a = missing;
#endif

/* The types that conversions and matrix instructions read. `elements.py` mirrors the enum. */
#ifndef FA_CI_ELEMENTS_H
#define FA_CI_ELEMENTS_H

#include "floats.h"

typedef enum { F16, BF16, F32, XF32, F64, I8, U8, E4M3, E5M2, E4M3_FNUZ, E5M2_FNUZ } Element;

INLINED Format format_of_fp8(Element element) {
    switch (element) {
        case E4M3: return FORMAT_f8E4M3FN;
        case E5M2: return FORMAT_f8E5M2;
        case E4M3_FNUZ: return FORMAT_f8E4M3FNUZ;
        default: return FORMAT_f8E5M2FNUZ;
    }
}

#endif

{% macro signature(rule="") %}
{% if outputs %}void {{ prefix }}_predict{{ rule }}(const double *x, double *y){% else %}double {{ prefix }}_predict{{ rule }}(const double *x){% endif %}
{% endmacro %}
/* A model of {{ target }}, written by nanova {{ version }}. C99 or C++11. Link with -lm.
 *
 *     {{ signature() }};
 *
{% if outputs %}
 * It writes the predictions to y:
 *
{% for output in outputs %}
 *     y[{{ loop.index0 }}]  {{ output }}
{% endfor %}
 *
{% endif %}
 * x holds the inputs below, in the units of the training table. NaN is a missing input, and so is any other
 * value of a category than its codes. Beyond its range, an input's effect is a guess: it levels off, at the
 * latest after one more range.
 *
{% for input in inputs %}
 *     x[{{ loop.index0 }}]  {{ input.label }}: {{ input.meaning | join("\n *           ") }}
{% endfor %}
 *
{% if blanks %}
 * Where NaN is a blank, it means what an empty cell meant in the training rows. If a sensor has failed, call
 *
 *     {{ signature("_conditional") }};
 *
 * which takes every NaN as a missing input.
 *
{% endif %}
 * The function keeps no state and allocates nothing. It takes about {{ stack_kb }} kB of stack.
 *
 * A network is an offset, plus a curve for each input, plus a sum of products of such curves.
{% if linked %}
 * Under a link it gives the log of a mean, or the log-odds. The function returns the mean or the probability.
{% endif %}
{% for term in removed %}
 * The term {{ term }} was taken out after the fit.
{% endfor %}
{% if holds_rows %}
 * Some products may be centred on training rows, whose inputs can then be read from the numbers below.
{% endif %}
 */

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "NaN marks a missing input. Compile this file without -Ofast, -ffast-math, -ffinite-math-only or /fp:fast."
#endif
#if DBL_MANT_DIG < 53
#error "The model needs a double of 64 bits. With avr-gcc, add -mdouble=64."
#endif

#ifdef __cplusplus
extern "C" {
#endif
{{ signature() }};
{% if blanks %}
{{ signature("_conditional") }};
{% endif %}
#ifdef __cplusplus
}
#endif

{% for part in parts %}
{% if outputs %}
/* Network {{ loop.index0 }} */

{% endif %}
{{ part.code }}
{% endfor %}
{% if loadings %}
/* Each sample of the curve is a constant plus a weighted sum of the networks. */
static const double loadings[] = {
{{ loadings }}
};

{% endif %}
{% for rule in ["", "_conditional"][: 1 + blanks] %}
{{ signature(rule) }}
{
{% if loadings %}
    const double f[] = {
{% for part in parts %}
        {{ part.functions[rule] }}(x),
{% endfor %}
    };
    for (int t = 0; t < {{ outputs | length }}; t++) {
        const double *weights = loadings + t * {{ 1 + parts | length }};
        y[t] = weights[0];
        for (int c = 0; c < {{ parts | length }}; c++) y[t] += weights[1 + c] * f[c];
    }
{% elif outputs %}
{% for part in parts %}
    y[{{ loop.index0 }}] = {{ part.functions[rule] }}(x);
{% endfor %}
{% else %}
    return {{ parts[0].functions[rule] }}(x);
{% endif %}
}
{% if not loop.last %}

{% endif %}
{% endfor %}

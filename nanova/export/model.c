{% set is_multi_target = targets | length > 1 %}
{% macro signature(rule="") %}
{% if is_multi_target %}void {{ prefix }}_predict{{ rule }}(const double *x, double *y){% else %}double {{ prefix }}_predict{{ rule }}(const double *x){% endif %}
{% endmacro %}
{% macro predict(network, rule) %}predict{{ network.suffix }}(x, {{ 0 if rule else 1 }}){% endmacro %}
/* A model of {{ "%d targets" % targets | length if is_multi_target else targets[0] }}, written by nanova {{ version }}. C99 or C++11. Link with -lm.
 *
 *     {{ signature() }};
 *
{% if is_multi_target %}
 * It writes the predictions to y:
 *
{% for target in targets %}
 *     y[{{ loop.index0 }}]  {{ target }}
{% endfor %}
 *
{% endif %}
 * x holds the inputs below, in the units of the training table. NaN is a missing input, and so is any other
 * value of a category than its codes. Beyond its range, an input's effect is a guess: it levels off, at the
 * latest after one more range.
 *
{% for lines in inputs %}
 *     x[{{ loop.index0 }}]  {{ lines | join("\n *           ") }}
{% endfor %}
 *
{% if has_blanks %}
 * Where NaN is a blank, it means what an empty cell meant in the training rows. If a sensor has failed, call
 *
 *     {{ signature("_conditional") }};
 *
 * which takes every NaN as a missing input.
 *
{% endif %}
 * The function keeps no state and allocates nothing. It takes about {{ networks | map(attribute="stack_kb") | max }} kB of stack.
 *
 * A network is an offset, plus a function of each input, plus a sum of products of such functions.
 * Where those are complex, it takes the sum's real part.
{% if networks | selectattr("link") | list %}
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
{% if has_blanks %}
{{ signature("_conditional") }};
{% endif %}
#ifdef __cplusplus
}
#endif

{% for network in networks %}
{% if is_multi_target %}
/* Network {{ loop.index0 }} */

{% endif %}
{{ network.code }}
{% endfor %}
{% if loadings is not none %}
/* Each sample of the curve is a constant plus a weighted sum of the networks. */
static const double loadings[] = {
{{ loadings | numbers }}
};

{% endif %}
{% for rule in (["", "_conditional"] if has_blanks else [""]) %}
{{ signature(rule) }}
{
{% if loadings is not none %}
    const double f[] = {
{% for network in networks %}
        {{ predict(network, rule) }},
{% endfor %}
    };
    for (int t = 0; t < {{ targets | length }}; t++) {
        const double *weights = loadings + t * {{ 1 + networks | length }};
        y[t] = weights[0];
        for (int c = 0; c < {{ networks | length }}; c++) y[t] += weights[1 + c] * f[c];
    }
{% elif is_multi_target %}
{% for network in networks %}
    y[{{ loop.index0 }}] = {{ predict(network, rule) }};
{% endfor %}
{% else %}
    return {{ predict(networks[0], rule) }};
{% endif %}
}
{% if not loop.last %}

{% endif %}
{% endfor %}

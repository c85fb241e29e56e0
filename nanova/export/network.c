enum {
    INPUTS = {{ packed.inputs | length }}, /* The length of x. */
    FUNCTIONS = {{ packed.inputs | map(attribute="coefficients.shape.1") | max }}, /* The most that one input has: its additive part, and its features. */
    REAL = {{ n_padded }}, /* The products, padded to whole blocks. */
    UNITS = {{ n_numbers }}, /* {{ "Their real parts, and then their imaginary parts." if is_complex else "The numbers that they take." }} */
    BLOCK = {{ block_size }}, /* The units whose sums stay in registers. */
{% if mixtures %}
    MIXTURES = {{ mixtures | length }}, /* One for each group of dependent inputs. */
    COMPONENTS = {{ n_components }}, /* The most that one mixture has. */
{% endif %}
    ORDERS = {{ packed.n_orders }} /* See Products. */
};

/* Each product, split by how many inputs its terms have. With ORDERS == 1, it is not split. */
typedef double Products[ORDERS][UNITS];

typedef struct {
    double low, width;           /* The scaled value is (x - low) / width. */
    int levels;                  /* Of a category, or 0. */
    int size;                    /* Of the basis: a polyline's knots, or else Legendre polynomials. */
    const double *knots;
    double from, to, warp;       /* The polynomials' axis. */
    int features;                /* The functions that the factors are made of. */
    const double *coefficients;  /* [size][1 + features]: the additive part and the features, in the basis. */
    const double *factors;       /* Each factor's mean, and then BLOCK weights for each feature of each block. */
    const int *spans;            /* [UNITS / BLOCK][2]: a block's first feature, and the one after its last. */
{% if link %}
    int points;                  /* Of the quadrature rule for its distribution. */
    const double *nodes, *masses;
{% endif %}
{% if mixtures %}
    int dependent;               /* Whether it is in a mixture. */
{% endif %}
} Input;
{% if mixtures %}

/* Inputs that depend on each other follow a mixture, within whose components they are independent. */
typedef struct {
    int input;
    int size;                        /* Of the map from a number to its position u. 0 for a category. */
    const double *knots, *positions;
    const double *density;           /* [3][components] times 1, u, u*u, or [levels][components]: its log. */
    const double *means;             /* [components][1 + features]: of its additive part and features. */
{% if link %}
    const double *variances;         /* [components]: the variance that it adds to the network. */
{% endif %}
} Coordinate;

typedef struct {
    int components;
    const double *log_weights;
    int size;
    const Coordinate *coordinates;
    int fine, max_missing;           /* With more inputs missing, the first `fine` components are skipped. */
    double additive;                 /* With all its inputs missing: the mean of their additive parts, */
    const double *products;          /* and [ORDERS][UNITS] that of the products of their factors. */
} Mixture;
{% endif %}

/* The fitted numbers are at the end of the file. */
static const Input *input_at(int k);
{% if mixtures %}
static const Mixture *mixture_at(int m);
{% endif %}

static double clamp(double value, double low, double high)
{
    return value < low ? low : value > high ? high : value;
}

/* The knot to the left of z, and in t how far z lies toward the next one. */
static int locate(const double *knots, int size, double z, double *t)
{
    int left = 0, right = size - 1;
    while (right - left > 1) {
        const int middle = (left + right) / 2;
        if (knots[middle] <= z) left = middle;
        else right = middle;
    }
    *t = clamp((z - knots[left]) / (knots[right] - knots[left]), 0, 1);
    return left;
}

static void add_multiple(double *sums, double weight, const double *values, int count)
{
    for (int n = 0; n < count; n++) sums[n] += weight * values[n];
}

static double to_scaled(const Input *input, double x)
{
    if (input->levels) return x >= 0 && x < input->levels && x == floor(x) ? x : NAN;
    return clamp((x - input->low) / input->width, -1, 2);
}

/* Adds the input's additive part and features at z to the values. */
static void evaluate(const Input *input, double z, double *values)
{
    const int count = 1 + input->features;
    if (input->knots) {
        double t;
        const double *left = input->coefficients + count * locate(input->knots, input->size, z, &t);
        add_multiple(values, 1 - t, left, count);
        add_multiple(values, t, left + count, count);
    } else {
        const double position = clamp((z - input->from) / (input->to - input->from), 0, 1), warp = input->warp;
        const double u = 2 * (fabs(warp) > 0 ? log1p(expm1(warp) * position) / warp : position) - 1;
        double polynomial = 1, previous = 0;
        for (int n = 0; n < input->size; n++) {
            const double next = ((2 * n + 1) * u * polynomial - n * previous) / (n + 1);
            add_multiple(values, sqrt(2 * n + 1) * polynomial, input->coefficients + count * n, count);
            previous = polynomial;
            polynomial = next;
        }
    }
}

/* Multiplies each unit by its factor. Taking two at a time lets a compiler use vector instructions. */
static void multiply_units(double *units, const double *factors)
{
    for (int u = 0; u < REAL; u += 2) {
        const double a[2] = {units[u], units[u + 1]}, c[2] = {factors[u], factors[u + 1]};
{% if is_complex %}
        const double b[2] = {units[REAL + u], units[REAL + u + 1]}, d[2] = {factors[REAL + u], factors[REAL + u + 1]};
        for (int n = 0; n < 2; n++) units[u + n] = a[n] * c[n] - b[n] * d[n];
        for (int n = 0; n < 2; n++) units[REAL + u + n] = a[n] * d[n] + b[n] * c[n];
{% else %}
        for (int n = 0; n < 2; n++) units[u + n] = a[n] * c[n];
{% endif %}
    }
}

/* Multiplies the products by a polynomial, which has `count` coefficients of UNITS numbers each. */
static void multiply_by(Products products, const double *polynomial, int count)
{
    for (int order = ORDERS - 1; order >= 0; order--) {
        multiply_units(products[order], polynomial);
        for (int n = 1; n <= order && n < count; n++) {
            double term[UNITS];
            memcpy(term, products[order - n], sizeof term);
            multiply_units(term, polynomial + n * UNITS);
            add_multiple(products[order], 1, term, UNITS);
        }
    }
}

/* Multiplies the products by the input's factors, for these values of its features. */
static void multiply(Products products, const Input *input, const double *values)
{
    double factors[2 * UNITS]; /* Their means, and then the rest. If no term is left out, just their values. */
    if (!input->factors) return;
    const double *w = input->factors + UNITS;
    const int *span = input->spans;
    for (int first = 0; first < UNITS; first += BLOCK, span += 2) {
        const double *constant = input->factors + first;
        double v[BLOCK] = {0};
        for (int b = span[0]; b < span[1]; b++, w += BLOCK) {
            const double value = values[1 + b];
            v[0] += value * w[0], v[1] += value * w[1], v[2] += value * w[2], v[3] += value * w[3];
            v[4] += value * w[4], v[5] += value * w[5], v[6] += value * w[6], v[7] += value * w[7];
        }
        for (int n = 0; n < BLOCK; n++) {
            factors[first + n] = ORDERS > 1 ? constant[n] : constant[n] + v[n];
            if (ORDERS > 1) factors[UNITS + first + n] = v[n];
        }
    }
    multiply_by(products, factors, 2);
}
{% if mixtures %}

/* P(component | the known inputs) */
static void component_weights(const Mixture *mixture, const double *z, int first, double *weights)
{
    const int count = mixture->components;
    double largest = -HUGE_VAL, sum = 0;
    memcpy(weights, mixture->log_weights, (size_t)count * sizeof *weights);
    for (int n = 0; n < mixture->size; n++) {
        const Coordinate *coordinate = &mixture->coordinates[n];
        if (isnan(z[coordinate->input])) continue;
        if (coordinate->size) {
            double t;
            const double *left =
                coordinate->positions + locate(coordinate->knots, coordinate->size, z[coordinate->input], &t);
            const double u = left[0] + t * (left[1] - left[0]);
            add_multiple(weights, 1, coordinate->density, count);
            add_multiple(weights, u, coordinate->density + count, count);
            add_multiple(weights, u * u, coordinate->density + 2 * count, count);
        } else {
            add_multiple(weights, 1, coordinate->density + count * (int)z[coordinate->input], count);
        }
    }
    for (int c = 0; c < first; c++) weights[c] = -HUGE_VAL;
    for (int c = 0; c < count; c++) largest = fmax(largest, weights[c]);
    for (int c = 0; c < count; c++) sum += weights[c] = fmax(exp(weights[c] - largest) - {{ weight_cutoff }}, 0);
    for (int c = 0; c < count; c++) weights[c] /= sum;
}

/* Multiplies the products by what is expected of the mixture's missing inputs. Returns their additive part. */
static double multiply_expected(Products products, const Mixture *mixture, const double *z)
{
    const Coordinate *missing[INPUTS];
    double weights[COMPONENTS], sum = 0;
    int count = 0;
    for (int n = 0; n < mixture->size; n++)
        if (isnan(z[mixture->coordinates[n].input])) missing[count++] = &mixture->coordinates[n];
    if (!count) return 0;
    if (count == mixture->size) {
        multiply_by(products, mixture->products, ORDERS);
        return mixture->additive;
    }
    component_weights(mixture, z, count > mixture->max_missing ? mixture->fine : 0, weights);
    if (count == 1) { /* A product is linear in one input's features, so their means will do. */
        const Input *input = input_at(missing[0]->input);
        double values[FUNCTIONS] = {0};
        for (int c = 0; c < mixture->components; c++)
            add_multiple(values, weights[c], missing[0]->means + c * (1 + input->features), 1 + input->features);
        multiply(products, input, values);
        return values[0];
    }
    Products known, filled;
    memcpy(known, products, sizeof known);
    memset(products, 0, sizeof known);
    for (int c = 0; c < mixture->components; c++) {
        if (weights[c] <= 0) continue;
        memcpy(filled, known, sizeof known);
        for (int n = 0; n < count; n++) {
            const Input *input = input_at(missing[n]->input);
            const double *values = missing[n]->means + c * (1 + input->features);
            sum += weights[c] * values[0];
            multiply(filled, input, values);
        }
        for (int order = 0; order < ORDERS; order++) add_multiple(products[order], weights[c], filled[order], UNITS);
    }
    return sum;
}
{% endif %}

/* Sets the products to those of all inputs but one, which may be -1. Returns the additive part.
 * Every function has mean 0, which integrates a missing input out.{{ " If `mixed`, a mixture's are left to it." if mixtures }} */
static double multiply_all(Products products, const double *z, int skipped{{ ", int mixed" if mixtures }})
{
    double sum = {{ packed.offset }};
    memset(products, 0, sizeof(Products));
    for (int u = 0; u < {{ packed.n_units }}; u++) products[0][u] = 1;
    for (int k = 0; k < INPUTS; k++) {
        double values[FUNCTIONS] = {0};
        if (k == skipped) continue;
        if (!isnan(z[k])) evaluate(input_at(k), z[k], values);
{% if mixtures %}
        else if (mixed && input_at(k)->dependent) continue;
{% endif %}
        sum += values[0];
        multiply(products, input_at(k), values);
    }
    return sum;
}

static double total(Products products)
{
    double sum = 0;
    for (int order = 0; order < ORDERS; order++)
        for (int u = 0; u < REAL; u++) sum += products[order][u];
    return sum;
}
{% if link %}

{% include "link.c" %}
{% endif %}

static double network(const double *x)
{
    double z[INPUTS];
    Products products;
    for (int k = 0; k < INPUTS; k++) z[k] = to_scaled(input_at(k), x[k]);
    double sum = multiply_all(products, z, -1{{ ", 1" if mixtures }});
{% if mixtures %}
    for (int m = 0; m < MIXTURES; m++) sum += multiply_expected(products, mixture_at(m), z);
{% endif %}
    sum += total(products);
{% if link %}
    return inverse_link(link_of_mean(sum, z));
{% elif not target %}
    return sum;
{% elif target.floor is none %}
    return {{ target.transform.shift }} + {{ target.transform.scale }} * sum;
{% else %}
    return fmax({{ target.transform.shift }} + {{ target.transform.scale }} * sum, {{ target.floor }}); /* The targets pile up there. */
{% endif %}
}

{% macro condition(cut) %}
{% if cut.levels %}({% for level in cut.levels %}x[{{ cut.input_index }}] == {{ level }}{{ "" if loop.last else " || " }}{% endfor %})
{%- else %}x[{{ cut.input_index }}] {{ ">" if cut.above else "<" }} {{ cut.value | float }}{% endif %}
{% endmacro %}
/* Reads any codes for a missing value as NaN, keeps real values away from a blank's, and fills in the blanks. */
static double predict(const double *raw, int fills_blanks)
{
    double x[INPUTS], filled[INPUTS];
    memcpy(x, raw, sizeof x);
{% for entry in entries %}
{% set x = "x[%d]" % loop.index0 %}
{% for code in missing_codes[loop.index0] %}
    if ({{ x }} == {{ code }}) {{ x }} = NAN;
{% endfor %}
{% for sign, limit in (("<", entry.limits[0]), (">", entry.limits[1])) if limit is finite %}
    if ({{ x }} {{ sign }} {{ limit | float }}) {{ x }} = {{ limit | float }};
{% endfor %}
{% endfor %}
    memcpy(filled, x, sizeof x);
{% for entry in entries %}
{% if entry.blank %}
    if (isnan(x[{{ loop.index0 }}]){% for cut in entry.blank.region.cuts %} && {{ condition(cut) }}{% endfor %}) filled[{{ loop.index0 }}] = {{ entry.blank.value }};
{% endif %}
{% endfor %}
    return network(fills_blanks ? filled : x);
}

{% include "tables.c" %}

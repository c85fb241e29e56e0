{% if link == "log" %}
static double inverse_link(double f) { return exp(clamp(f, -{{ max_log }}, {{ max_log }})); }
static double apply_link(double mean) { return log(mean); }
static double inverse_link_slope(double mean) { return mean; }
{% else %}
static double inverse_link(double f) { return 1 / (1 + exp(-clamp(f, -{{ max_log_odds }}, {{ max_log_odds }}))); }
static double apply_link(double mean) { return log(mean / (1 - mean)); }
static double inverse_link_slope(double mean) { return mean * (1 - mean); }
{% endif %}

/* The link bends, so the mean is averaged over each missing input in turn. That flattens it by a factor. */
typedef struct {
    double f, factor, mean, slope;
} Average;

static void add_point(Average *average, double mass, double change)
{
    const double mean = inverse_link(average->f + average->factor * change);
    average->mean += mass * mean;
    average->slope += mass * inverse_link_slope(mean);
}

static void finish_average(Average *average)
{
    average->f = apply_link(average->mean);
    average->factor *= average->slope / inverse_link_slope(average->mean);
    average->mean = average->slope = 0;
}

/* The network is linear in one input's additive part and features. */
static void average_over_input(Average *average, const double *z, int k)
{
    const Input *input = input_at(k);
    double slopes[FUNCTIONS] = {1};
    Products others;
    multiply_all(others, z, k{{ ", 0" if mixtures }});
    for (int block = 0, next = UNITS; input->factors && block < UNITS / BLOCK; block++)
        for (int b = input->spans[2 * block]; b < input->spans[2 * block + 1]; b++)
            for (int u = block * BLOCK; u < (block + 1) * BLOCK; u++, next++)
                for (int order = 0; order < ORDERS - (ORDERS > 1); order++)
                    slopes[1 + b] += (u < REAL ? 1 : -1) * input->factors[next] * others[order][u];
    for (int n = 0; n < input->points; n++) {
        double values[FUNCTIONS] = {0}, change = 0;
        evaluate(input, input->nodes[n], values);
        for (int b = 0; b <= input->features; b++) change += slopes[b] * values[b];
        add_point(average, input->masses[n], change);
    }
    finish_average(average);
}
{% if mixtures %}

/* Within a component, two points stand for the remaining variance: one standard deviation to either side. */
static void average_over_mixture(Average *average, const double *z, int m)
{
    const Mixture *mixture = mixture_at(m);
    double weights[COMPONENTS], outcomes[COMPONENTS] = {0}, variances[COMPONENTS] = {0}, mean = 0;
    Products others, filled;
    int count = 0;
    for (int n = 0; n < mixture->size; n++) count += !!isnan(z[mixture->coordinates[n].input]);
    if (!count) return;
    component_weights(mixture, z, count > mixture->max_missing ? mixture->fine : 0, weights);
    multiply_all(others, z, -1, 1);
    for (int other = 0; other < MIXTURES; other++)
        if (other != m) multiply_expected(others, mixture_at(other), z);
    for (int c = 0; c < mixture->components; c++) {
        if (weights[c] <= 0) continue;
        memcpy(filled, others, sizeof others);
        for (int n = 0; n < mixture->size; n++) {
            const Coordinate *coordinate = &mixture->coordinates[n];
            const Input *input = input_at(coordinate->input);
            const double *values = coordinate->means + c * (1 + input->features);
            if (!isnan(z[coordinate->input])) continue;
            outcomes[c] += values[0];
            variances[c] += coordinate->variances[c];
            multiply(filled, input, values);
        }
        outcomes[c] += total(filled);
        mean += weights[c] * outcomes[c];
    }
    for (int c = 0; c < mixture->components; c++)
        for (int side = -1; side <= 1; side += 2)
            add_point(average, weights[c] / 2, outcomes[c] - mean + side * sqrt(variances[c]));
    finish_average(average);
}
{% endif %}

static double link_of_mean(double f, const double *z)
{
    Average average = {f, 1, 0, 0};
    for (int k = 0; k < INPUTS; k++)
        if (isnan(z[k]){{ " && !input_at(k)->dependent" if mixtures }}) average_over_input(&average, z, k);
{% if mixtures %}
    for (int m = 0; m < MIXTURES; m++) average_over_mixture(&average, z, m);
{% endif %}
    return average.f;
}

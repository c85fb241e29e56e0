{% if link == "log" %}
static double mean_of(double f) { return exp(clamp(f, -{{ most_log }}, {{ most_log }})); }
static double link_of(double mean) { return log(mean); }
static double slope_at(double mean) { return mean; }
{% else %}
static double mean_of(double f) { return 1 / (1 + exp(-clamp(f, -{{ most_log_odds }}, {{ most_log_odds }}))); }
static double link_of(double mean) { return log(mean / (1 - mean)); }
static double slope_at(double mean) { return mean * (1 - mean); }
{% endif %}

/* The link bends, so the mean is averaged over each missing input in turn. That flattens it by a factor. */
typedef struct {
    double f, factor, mean, slope;
} Average;

static void count_in(Average *average, double mass, double change)
{
    const double mean = mean_of(average->f + average->factor * change);
    average->mean += mass * mean;
    average->slope += mass * slope_at(mean);
}

static void conclude(Average *average)
{
    average->f = link_of(average->mean);
    average->factor *= average->slope / slope_at(average->mean);
    average->mean = average->slope = 0;
}

/* The network is linear in one input's curves. */
static void over_input(Average *average, const double *z, int k)
{
    const Input *input = input_at(k);
    double slopes[CURVES] = {1};
    Products others;
    compose(others, z, k{{ ", 0" if mixtures }});
    for (int b = 1; b <= input->features; b++)
        for (int order = 0; order < ORDERS - (ORDERS > 1); order++)
            for (int u = 0; u < UNITS; u++) slopes[b] += input->factors[b * UNITS + u] * others[order][u];
    for (int n = 0; n < input->points; n++) {
        double values[CURVES] = {0}, change = 0;
        evaluate(input, input->nodes[n], values);
        for (int b = 0; b <= input->features; b++) change += slopes[b] * values[b];
        count_in(average, input->masses[n], change);
    }
    conclude(average);
}
{% if mixtures %}

/* Within a component, two points stand for what is left: one standard deviation to either side. */
static void over_mixture(Average *average, const double *z, int m)
{
    const Mixture *mixture = mixture_at(m);
    double weights[COMPONENTS], outcomes[COMPONENTS] = {0}, variances[COMPONENTS] = {0}, mean = 0;
    Products others, filled;
    int count = 0;
    for (int n = 0; n < mixture->size; n++) count += !!isnan(z[mixture->coordinates[n].input]);
    if (!count) return;
    weigh(mixture, z, count > mixture->few ? mixture->fine : 0, weights);
    compose(others, z, -1, 1);
    for (int other = 0; other < MIXTURES; other++)
        if (other != m) expect(others, mixture_at(other), z);
    for (int c = 0; c < mixture->components; c++) {
        if (weights[c] <= 0) continue;
        memcpy(filled, others, sizeof others);
        for (int n = 0; n < mixture->size; n++) {
            const Coordinate *coordinate = &mixture->coordinates[n];
            const Input *input = input_at(coordinate->input);
            const double *values = coordinate->curves + c * (1 + input->features);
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
            count_in(average, weights[c] / 2, outcomes[c] - mean + side * sqrt(variances[c]));
    conclude(average);
}
{% endif %}

static double averaged(double f, const double *z)
{
    Average average = {f, 1, 0, 0};
    for (int k = 0; k < INPUTS; k++)
        if (isnan(z[k]){{ " && !input_at(k)->dependent" if mixtures }}) over_input(&average, z, k);
{% if mixtures %}
    for (int m = 0; m < MIXTURES; m++) over_mixture(&average, z, m);
{% endif %}
    return average.f;
}

{# The structs' fields are in network.c's order. C++ before 2020 cannot name them here, so comments do. #}
{% macro array(name, index, values) %}

static const double {{ name }}_{{ index }}[] = {
{{ values | numbers }}
};
{%- endmacro %}
/* The fitted numbers. */
{% for input in packed.inputs %}
{% set k = loop.index0 %}
{% if input.basis.knots is defined %}
{{ array("knots", k, input.basis.knots) }}
{% endif %}
{{ array("coefficients", k, input.coefficients) }}
{% if input.factors is not none %}
{% set factors, spans = input.factors | real_rows(n_padded) | in_blocks %}
{{ array("factors", k, factors) }}

static const int spans_{{ k }}[] = {
{{ spans | join(", ") | wordwrap(100) | indent(first=true) }}
};
{% endif %}
{% if link %}
{{ array("nodes", k, axes[k].positive_rule.nodes) }}
{{ array("masses", k, axes[k].positive_rule.masses) }}
{% endif %}
{% endfor %}

static const Input inputs[INPUTS] = {
{% for basis, coefficients, factors in packed.inputs %}
{% set k = loop.index0 %}
    {
        /* low, width, levels */ {{ entries[k].scale.low }}, {{ entries[k].scale.width }}, {{ entries[k].column.levels | length }},
{% if basis.knots is defined %}
        /* size, knots, from, to, warp */ {{ basis.size }}, knots_{{ k }}, 0, 0, 0,
{% else %}
        /* size, knots, from, to, warp */ {{ basis.size }}, 0, {{ basis.low }}, {{ basis.high }}, {{ basis.warp }},
{% endif %}
        /* features, coefficients, factors, spans */ {{ coefficients.shape[1] - 1 }}, coefficients_{{ k }}, {{ "0, 0" if factors is none else "factors_%d, spans_%d" % (k, k) }},
{% if link %}
        /* points, nodes, masses */ {{ axes[k].positive_rule.nodes.size }}, nodes_{{ k }}, masses_{{ k }},
{% endif %}
{% if mixtures %}
        /* dependent */ {{ 1 if k in dependent else 0 }},
{% endif %}
    },
{% endfor %}
};

static const Input *input_at(int k) { return &inputs[k]; }
{% for mixture in mixtures %}
{% set m = loop.index0 %}
{{ array("log_weights", m, mixture.log_weights) }}
{{ array("products", m, prior_means[m][1] | real_rows(n_padded)) }}
{% for coordinate in mixture.coordinates %}
{% set k = coordinate.index %}
{% if coordinate.knots.size %}
{{ array("quantiles", k, coordinate.knots) }}
{{ array("positions", k, coordinate.positions) }}
{% endif %}
{{ array("density", k, coordinate.density) }}
{{ array("means", k, (coordinate.additive_mean, coordinate.feature_means) | column_stack) }}
{% if link %}
{{ array("variances", k, coordinate.variance) }}
{% endif %}
{% endfor %}

static const Coordinate coordinates_{{ m }}[] = {
{% for coordinate in mixture.coordinates %}
{% set k = coordinate.index %}
    {
{% if coordinate.knots.size %}
        /* input, size, knots, positions */ {{ k }}, {{ coordinate.knots.size }}, quantiles_{{ k }}, positions_{{ k }},
{% else %}
        /* input, size, knots, positions */ {{ k }}, 0, 0, 0,
{% endif %}
        /* density, means */ density_{{ k }}, means_{{ k }},
{% if link %}
        /* variances */ variances_{{ k }},
{% endif %}
    },
{% endfor %}
};
{% endfor %}
{% if mixtures %}

static const Mixture mixtures[MIXTURES] = {
{% for mixture in mixtures %}
{% set m = loop.index0 %}
    {
        /* components, log_weights */ {{ mixture.log_weights.size }}, log_weights_{{ m }},
        /* size, coordinates */ {{ mixture.coordinates | length }}, coordinates_{{ m }},
        /* fine, max_missing */ {{ mixture.n_fine }}, {{ mixture.max_missing_for_fine }},
        /* additive, products */ {{ prior_means[m][0] }}, products_{{ m }},
    },
{% endfor %}
};

static const Mixture *mixture_at(int m) { return &mixtures[m]; }
{% endif %}

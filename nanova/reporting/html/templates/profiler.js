// Draws the profiler that stands just before this script. It evaluates nanova's packed network,
//   f = offset + Σ_k a_k + Re Σ_r Π_k (mean_kr + t · deviation_kr) at t = 1.
// If nOrders > 1, a product is a polynomial in t, whose powers from nOrders up are left out.
(root => {
  const data = JSON.parse(root.querySelector("script").textContent);
  const { nUnits, nOrders } = data;
  const isTruncated = nOrders > 1;
  const inverseLink = { identity: f => f, log: Math.exp, logit: f => 1 / (1 + Math.exp(-f)) }[data.link];
  const toPrediction = f => Math.max(inverseLink(data.shift + data.scale * f), data.floor ?? -Infinity);
  const sum = values => values.reduce((total, value) => total + value, 0);

  function decode(text) {
    const Numbers = data.bytes === 4 ? Float32Array : Float64Array;
    return new Numbers(Uint8Array.from(atob(text), c => c.charCodeAt(0)).buffer);
  }

  const toComplex = numbers =>
    data.isComplex ? numbers : Float64Array.from({ length: 2 * numbers.length }, (_, n) => (n % 2 ? 0 : numbers[n / 2]));

  // rows[setting] holds a_k, and then the features. The complex number at index b * nUnits + r of factors
  // is the weight of feature b in unit r, or for b = 0 the factor's mean.
  const inputs = data.inputs.map(({ texts, values, factors }, k) => {
    const panel = root.querySelector(`[data-input="${k}"]`);
    const table = decode(values);
    const width = table.length / texts.length;
    const rows = texts.map((_, n) => table.subarray(n * width, (n + 1) * width));
    return { texts, rows, panel, widget: panel.querySelector("input, select"), factors: toComplex(decode(factors)) };
  });
  const interacting = inputs.filter(input => input.factors.length);

  const settingOf = ({ widget }) =>
    !widget ? 0 : widget.selectedIndex ?? Math.round((widget.value - widget.min) / widget.step);

  // A polynomial holds each coefficient's real part, and then its imaginary part. So do mean and deviation.
  function multiply(result, product, mean, deviation) {
    const constant = isTruncated ? mean : [mean[0] + deviation[0], mean[1] + deviation[1]];
    for (let j = nOrders - 1; j >= 0; j--) {
      const value = times(product, j, constant, 0);
      const raised = j ? times(product, j - 1, deviation, 0) : [0, 0];
      result.set([value[0] + raised[0], value[1] + raised[1]], 2 * j);
    }
  }

  // The product of the complex numbers at index i of a, and at index j of b.
  const times = (a, i, b, j) => [
    a[2 * i] * b[2 * j] - a[2 * i + 1] * b[2 * j + 1],
    a[2 * i] * b[2 * j + 1] + a[2 * i + 1] * b[2 * j],
  ];

  // Returns the sum of the units, and for each interacting input the derivatives of f by its features.
  function evaluateUnits() {
    const n = interacting.length;
    const rows = interacting.map(input => input.rows[settingOf(input)]);
    const slopes = new Map(interacting.map(input => [input, new Float64Array(input.rows[0].length)]));
    const means = [];
    const deviations = [];
    // before[k] is the product of the factors before k. after[j] sums the later factors' terms up to order j.
    const before = Array.from({ length: n + 1 }, () => new Float64Array(2 * nOrders));
    before[0][0] = 1;
    let total = 0;
    for (let r = 0; r < nUnits; r++) {
      interacting.forEach(({ factors }, k) => {
        means[k] = factors.slice(2 * r, 2 * r + 2);
        deviations[k] = [0, 0];
        for (let b = 1; b < rows[k].length; b++)
          for (const part of [0, 1]) deviations[k][part] += rows[k][b] * factors[2 * (b * nUnits + r) + part];
        multiply(before[k + 1], before[k], means[k], deviations[k]);
      });
      for (let j = 0; j < nOrders; j++) total += before[n][2 * j];
      const after = Float64Array.from(before[0], (_, index) => 1 - (index % 2));
      for (let k = n - 1; k >= 0; k--) {
        const { factors } = interacting[k];
        const slope = slopes.get(interacting[k]);
        const lastOrder = isTruncated ? nOrders - 2 : 0;
        for (let j = 0; j <= lastOrder; j++) {
          const cofactor = times(before[k], j, after, lastOrder - j);
          for (let b = 1; b < slope.length; b++) slope[b] += times(cofactor, 0, factors, b * nUnits + r)[0];
        }
        multiply(after, after, means[k], deviations[k]);
      }
    }
    return { total, slopes };
  }

  function format(value, digits) {
    const decimals = Math.max(digits - 1 - Math.floor(Math.log10(data.span)), 0);
    if (decimals > 8 || data.span >= 1e10) return value.toPrecision(digits + 1);
    const options = { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay: "negative" };
    return value.toLocaleString("en-US", options);
  }

  function drawPanel(input, curve, prediction, low, high) {
    const { panel, widget, texts } = input;
    const setting = settingOf(input);
    const isSlider = widget?.tagName === "INPUT";
    const x = n => 100 * (isSlider ? n / (texts.length - 1) : (n + 0.5) / texts.length);
    const y = value => 85 - 70 * (value - low) / (high - low || 1);
    const dash = 70 / texts.length;
    const segment = (value, n) =>
      isSlider ? `${n ? "L" : "M"}${x(n)} ${y(value)}` : `M${x(n) - dash / 2} ${y(value)}h${dash}`;
    panel.querySelector(".curve").setAttribute("d", curve.map(segment).join(""));
    panel.querySelector(".cross").setAttribute("d", `M0 ${y(prediction)}H100M${x(setting)} 0V100`);
    panel.querySelector(".high").textContent = format(high, 3);
    panel.querySelector(".low").textContent = format(low, 3);
    panel.querySelector(".setting").textContent = texts[setting];
    if (isSlider) widget.setAttribute("aria-valuetext", texts[setting]);
  }

  function draw() {
    const { total, slopes } = evaluateUnits();
    const f = data.offset + total + sum(inputs.map(input => input.rows[settingOf(input)][0]));
    // f is linear in one input's a_k and features, so its slopes give the whole curve.
    const curves = inputs.map(input => {
      const slope = slopes.get(input);
      const effects = input.rows.map(row => row.reduce((effect, value, b) => effect + value * slope[b]));
      return effects.map(effect => toPrediction(f + effect - effects[settingOf(input)]));
    });
    const extremes = [...data.view, ...curves.flatMap(curve => [Math.min(...curve), Math.max(...curve)])];
    const low = Math.min(...extremes);
    const high = Math.max(...extremes);
    root.querySelector("output.prediction").textContent = format(toPrediction(f), 4);
    inputs.forEach((input, k) => drawPanel(input, curves[k], toPrediction(f), low, high));
  }

  root.addEventListener("input", draw);
  root.addEventListener("change", draw);
  draw();
})(document.currentScript.previousElementSibling);

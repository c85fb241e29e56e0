// Draws the profiler that stands just before this script. The network is
// f = offset + Σ_k a_k + Σ_r Π_k (constant_kr + t · varying_kr) at t = 1, less the powers of t above its order.
(root => {
  const data = JSON.parse(root.querySelector("script").textContent);
  const Numbers = data.bytes === 4 ? Float32Array : Float64Array;
  const unpack = text => new Numbers(Uint8Array.from(atob(text ?? ""), c => c.charCodeAt(0)).buffer);
  const mean = { identity: f => f, log: Math.exp, logit: f => 1 / (1 + Math.exp(-f)) }[data.link];
  const sum = values => values.reduce((total, value) => total + value, 0);

  // A row of `curves` is one step of the input: a_k, and then its features.
  const inputs = data.inputs.map(({ texts, curves, constant, varying }, k) => {
    const panel = root.querySelector(`[data-input="${k}"]`), table = unpack(curves), width = table.length / texts.length;
    const rows = texts.map((_, step) => table.subarray(step * width, (step + 1) * width));
    return { texts, rows, panel, control: panel.querySelector("input, select"), constant: unpack(constant), varying: unpack(varying) };
  });
  const interacting = inputs.filter(input => input.constant.length);
  const nUnits = interacting[0]?.constant.length ?? 0, capped = data.order < interacting.length;

  const stepOf = ({ control }) =>
    !control ? 0 : control.selectedIndex ?? Math.round((control.value - control.min) / control.step);

  // Each interacting input's slopes: what one unit of each of its features adds to f, with the others as they are.
  function products() {
    const slopes = new Map(interacting.map(input => [input, new Float64Array(input.rows[0].length)]));
    const nOrders = capped ? data.order + 1 : 1, n = interacting.length;
    const rows = interacting.map(input => input.rows[stepOf(input)]), deviations = new Float64Array(n);
    const before = Array.from({ length: n + 1 }, () => new Float64Array(nOrders)), after = new Float64Array(nOrders);
    const multiply = (into, from, constant, deviation) => {
      for (let j = nOrders - 1; j > 0; j--) into[j] = from[j] * constant + from[j - 1] * deviation;
      into[0] = from[0] * (capped ? constant : constant + deviation);
    };
    let total = 0;
    before[0][0] = 1 / data.members;
    for (let r = 0; r < nUnits; r++) {
      interacting.forEach(({ constant, varying }, k) => {
        deviations[k] = 0;
        for (let b = 1; b < rows[k].length; b++) deviations[k] += rows[k][b] * varying[(b - 1) * nUnits + r];
        multiply(before[k + 1], before[k], constant[r], deviations[k]);
      });
      total += sum(before[n]);
      after.fill(1); // It holds the sums of the later factors' coefficients up to each order.
      for (let k = n - 1; k >= 0; k--) {
        const { constant, varying } = interacting[k], own = slopes.get(interacting[k]);
        let cofactor = capped ? 0 : before[k][0] * after[0];
        for (let j = 0; j < nOrders - 1; j++) cofactor += before[k][j] * after[nOrders - 2 - j];
        for (let b = 1; b < own.length; b++) own[b] += cofactor * varying[(b - 1) * nUnits + r];
        multiply(after, after, constant[r], deviations[k]);
      }
    }
    return { total, slopes };
  }

  function shown(value, digits) {
    const decimals = digits - 1 - Math.floor(Math.log10(data.span));
    if (decimals > 8 || data.span >= 1e10) return value.toPrecision(digits + 1);
    const fixed = { minimumFractionDigits: Math.max(decimals, 0), maximumFractionDigits: Math.max(decimals, 0) };
    return value.toLocaleString("en-US", { ...fixed, signDisplay: "negative" });
  }

  function draw() {
    const { total, slopes } = products(), inUnits = f => Math.max(mean(data.shift + data.scale * f), data.floor ?? -Infinity);
    const f = data.offset + total + sum(inputs.map(input => input.rows[stepOf(input)][0]));
    const curves = inputs.map(input => {
      const own = input.rows.map(row => row.reduce((all, value, b) => all + value * (b ? slopes.get(input)[b] : 1), 0));
      return own.map(value => inUnits(f + value - own[stepOf(input)]));
    });
    const every = [...data.view, ...curves.flatMap(curve => [Math.min(...curve), Math.max(...curve)])];
    const low = Math.min(...every), high = Math.max(...every), y = value => 85 - 70 * (value - low) / (high - low || 1);
    root.querySelector("output.prediction").textContent = shown(inUnits(f), 4);
    inputs.forEach((input, k) => {
      const { panel, control, texts } = input, step = stepOf(input), isMenu = control?.tagName !== "INPUT";
      const x = n => 100 * (isMenu ? (n + 0.5) / texts.length : n / (texts.length - 1));
      const half = 35 / texts.length, stroke = (value, n) =>
        isMenu ? `M${x(n) - half} ${y(value)}h${2 * half}` : `${n ? "L" : "M"}${x(n)} ${y(value)}`;
      panel.querySelector(".curve").setAttribute("d", curves[k].map(stroke).join(""));
      panel.querySelector(".cross").setAttribute("d", `M0 ${y(inUnits(f))}H100M${x(step)} 0V100`);
      panel.querySelector(".high").textContent = shown(high, 3);
      panel.querySelector(".low").textContent = shown(low, 3);
      panel.querySelector(".setting").textContent = texts[step];
      if (!isMenu) control.setAttribute("aria-valuetext", texts[step]);
    });
  }

  root.addEventListener("input", draw);
  root.addEventListener("change", draw);
  draw();
})(document.currentScript.previousElementSibling);

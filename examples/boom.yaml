inputs:
  diameter: [120, 260]
  thickness: {range: [3, 8], step: 0.5}
  material: [steel, titanium]
  load: gumbel(10, 2)
simulator:
  command: python3 boom.py {diameter} {thickness} {material} {load}
  timeout: 60
outputs: [mass, stress]
goal: {min: mass}
subject_to: ["P(stress > 400) <= 1e-3"]
random: [load]
budget: 40

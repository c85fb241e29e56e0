inputs:
  temperature: [50, 110]
  time: [5, 60]
  feed: [0.5, 2]
  catalyst: [Ni, Pd, Pt]
outputs: [yield]
deterministic: false

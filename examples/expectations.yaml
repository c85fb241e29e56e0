# What an expert in adhesives might expect of a model of bonding.csv.
- {input: Cure time, trend: increasing}            # at every value of the other inputs
- {input: Humidity, total: {max: 0.01}}            # it takes part in at most 1% of the variation
- {term: [Gap, Primer], share: {max: 0.005}}       # these two do not interact
- {prediction: {max: 38}}                          # anywhere in the inputs' ranges
- case: {Temperature: 80, Cure time: 60, Gap: 0.4, Adhesive: epoxy, Primer: true}
  prediction: {min: 28, max: 32}
- {missing: [Primer], rmse: {max: 2}}              # if the record of the primer is lost
- {rmse: {max: 1.2}}

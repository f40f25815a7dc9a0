# Time to quality: the same network and data, with our settings for short runs.
base: speed_authors.yml
name: evidence_speed_best
network_g: {init: identity}
train:
  total_iter: 200
  optim_g: {type: MUON, lr: [5e-3, 2e-3], betas: [0.9, 0.95], weight_decay: 0.01}
  scheduler: {periods: [200]}
val:
  val_freq: 25

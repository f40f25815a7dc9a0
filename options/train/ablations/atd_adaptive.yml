# Table 1 of the ATD paper: the whole model. The paper "re-scales" ATD-light without saying how, and its
# scores are those of x4, so this is ATD-light x4 as it is, from scratch.
base: ../atd_light/x4.yml
name: atd_adaptive
path:
  pretrain_network_g: ~
train:
  total_iter: 500000
  optim_g: {lr: 1e-3}
  scheduler: {periods: [500000]}

# What the runs for one CPU share. Muon and a start from the interpolated input shorten them most.
model_type: RestorationModel
num_gpu: 1  # Or the CPU, where there is no GPU.
manual_seed: 0
datasets:
  train: {name: CID22, dataroot_gt: datasets/CID22}
network_g:
  init: identity
train:
  optim_g: {type: MUON, lr: [5e-3, 2e-3]}
  warmup_iter: 50
  ema_decay: 0.98
  pixel_opt: {type: L1Loss}
logger:
  save_checkpoint_freq: 1000

# ATD-U's second stage: full windows and larger patches. The paper gives only the initial rate; it is kept.
datasets:
  train:
    gt_size: 256
network_g:
  window_size: [16, 16, 16, 16]
path:
  strict_load_g: false  # The windows' bias tables are resized.
train:
  total_iter: 160000
  optim_g: {lr: 1e-5}
  scheduler: ~

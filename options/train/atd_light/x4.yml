# ATD-light x4, fine-tuned from x2.
base: [x2.yml, ../../base/x4.yml]
name: atd_light_x4
datasets:
  train:
    dataroot_gt: datasets/DIV2K_x4/gt.lmdb
    dataroot_lq: datasets/DIV2K_x4/lq.lmdb
    gt_size: 256
path:
  pretrain_network_g: experiments/atd_light_x2/models/net_g_latest.pth
  strict_load_g: false  # The head differs.
train:
  total_iter: 300000
  optim_g: {lr: 2e-4}  # The paper raises ATD's rate for x2 only.
  scheduler: {periods: [300000]}

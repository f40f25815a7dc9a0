# ATD-light x2 from scratch: ATD's first stage on DIV2K alone, with batches of 128.
base: ../atd/x2_stage1.yml
name: atd_light_x2
datasets:
  train:
    name: DIV2K
    dataroot_gt: datasets/DIV2K_x2/gt.lmdb
    dataroot_lq: datasets/DIV2K_x2/lq.lmdb
    batch_size_per_gpu: 16
network_g:
  preset: atd_light
train:
  optim_g: {lr: 1e-3}

base: ../../base/atd_u_stage1.yml
name: atd_u_jpeg_grey_10_stage1
datasets:
  train: {type: JPEGDataset, quality_factor: 10}
  val: {name: Classic5, type: JPEGDataset, dataroot_gt: datasets/Classic5, quality_factor: 10}
network_g:
  in_chans: 1

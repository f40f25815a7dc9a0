base: ../../base/atd_u_stage1.yml
name: atd_u_jpeg_colour_10_stage1
datasets:
  train: {type: JPEGDataset, quality_factor: 10}
  val: {name: LIVE1, type: JPEGDataset, dataroot_gt: datasets/LIVE1, quality_factor: 10}

# The bundled `photo-x2`, on GB82 halved and saved as JPEG.
base: [../../train/bundled/photo_x2.yml, ../../base/test.yml]
datasets:
  train: ~
  val: ~
  test:
    name: GB82
    type: DegradedDataset
    dataroot_gt: datasets/GB82
    degradations: [{type: resize, filters: [bicubic]}, {type: jpeg, quality: 60, full_chroma_prob: 0}]
val:
  metrics: {lpips: {type: lpips}}
path:
  pretrain_network_g: photo-x2
  strict_load_g: true

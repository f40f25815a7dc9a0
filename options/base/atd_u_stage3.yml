# ATD-U's third stage: the largest patches, from DIV2K, Flickr2K, BSD and WED.
datasets:
  train:
    name: DFWB
    dataroot_gt:
      - datasets/DIV2K/gt.lmdb
      - datasets/Flickr2K/gt.lmdb
      - datasets/BSD400/gt.lmdb  # BSD500 without the 100 images that the test sets come from
      - datasets/WED/gt.lmdb
    gt_size: 512
network_g:
  use_checkpoint: true
path:
  strict_load_g: true
train:
  total_iter: 120000

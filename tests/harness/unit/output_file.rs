use tch::{Device, Kind, Tensor};

#[test]
fn large_and_permuted_tensors_are_written_in_the_order_of_their_shapes() {
    let count = 2 * 3 * 700 * 1000;
    let video = Tensor::arange(count, (Kind::Float, Device::Cpu)).view([2, 3, 700, 1000]);
    let tensors = [video.permute([0, 2, 3, 1]), video.view([-1]), Tensor::from(true)];
    let file = tempfile::NamedTempFile::new().unwrap();
    super::write(&tensors, file.path()).unwrap();
    let read = Tensor::read_safetensors(file.path()).unwrap();
    assert_eq!(read.len(), 3);
    for (name, tensor) in read {
        assert!(tensor.equal(&tensors[name.parse::<usize>().unwrap()]), "{name}");
    }
}

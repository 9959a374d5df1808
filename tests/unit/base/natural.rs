use super::*;

#[test]
fn files_sort_as_people_number_them() {
    let order = [
        "2.png",
        "10.png",
        "a/9.png",
        "a/010.png",
        "a-b/1.png",
        "Frame_2.PNG",
        "frame_03.png",
        "FRAME_99999999999999999999999.png",
        "take.png",
        "take (2).png",
        "take (10).png",
    ];
    let mut paths: Vec<_> = order.iter().rev().map(PathBuf::from).collect();
    sort_paths(&mut paths);
    assert_eq!(paths, order.map(PathBuf::from));
}

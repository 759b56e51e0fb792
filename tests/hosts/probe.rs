//! Answers the same questions as probe.c.

#[path = "../shaders.rs"]
mod shaders;

use ash::vk;
use shaders::vulkan::{Device, PipelineOptions};
use shaders::{kernels, Constant, Variant};

fn select_for(request: u32, device: &Device, class: Option<&str>, constants: &[Constant]) -> Option<&'static Variant> {
    include!("requests.rs")
}

/// It has features of its own, in structs that must be shared.
unsafe fn create_device(instance: &ash::Instance, gpu: vk::PhysicalDevice, described: &Device) -> ash::Device {
    let mut own = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
    let mut all = vk::PhysicalDeviceFeatures2::default();
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let mut info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
    if described.vulkan >= vk::API_VERSION_1_2 {
        info = info.push_next(&mut own).push_next(&mut all);
    }
    let variants = described.supported_variants();
    let create = |info: &vk::DeviceCreateInfo| instance.create_device(gpu, info, None);
    described.with_features(&variants, &info, |info| described.with_features(&variants, info, create)).unwrap()
}

unsafe fn answer(question: &str, described: &Device, device: &ash::Device) -> Option<String> {
    let words: Vec<&str> = question.split(' ').collect();
    let numbers: Vec<u64> = words[3..].iter().map(|word| word.parse().unwrap()).collect();
    let constant = |c: &[u64]| Constant { name: "", id: c[0] as u32, size: c[1] as usize, bits: c[2] };
    let constants: &[Constant] = &numbers[4..].chunks(3).map(constant).collect::<Vec<_>>();
    if words[0] == "select" {
        let class = Some(words[2]).filter(|&class| class != "-");
        return Some(select_for(words[1].parse().unwrap(), described, class, constants)?.name.into());
    }
    let variant = shaders::find(words[1]).unwrap();
    if words[0] == "fit" {
        return described.unmet(variant, constants).is_none().then(|| variant.name.into());
    }
    let pipeline = described.create_pipeline(device, variant, &PipelineOptions { constants, ..Default::default() }).ok()?;
    let groups = pipeline.workgroups([numbers[0], numbers[1], numbers[2]]);
    let groups = groups.map_or("none".into(), |groups| format!("{groups:?}"));
    let text = format!("local {:?} size {} groups {groups}", pipeline.local_size, pipeline.subgroup_size);
    pipeline.destroy(device);
    Some(text)
}

fn main() {
    let questions = std::fs::read_to_string(std::env::args().nth(1).unwrap()).unwrap();
    unsafe {
        let entry = ash::Entry::linked();
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        let instance = entry.create_instance(&info, None).unwrap();
        let gpu = instance.enumerate_physical_devices().unwrap()[0];
        let mut described = Device::describe(&entry, &instance, gpu).unwrap();
        if let [minor, sizes] = std::env::args().skip(2).map(|word| word.parse().unwrap()).collect::<Vec<u32>>()[..] {
            described.vulkan = vk::make_api_version(0, 1, minor, 0);
            described.subgroup_sizes &= sizes;
        }
        let device = create_device(&instance, gpu, &described);
        for question in questions.lines() {
            println!("answer {}", answer(question, &described, &device).unwrap_or("none".into()));
        }
        device.destroy_device(None);
        instance.destroy_instance(None);
    }
}

//! Picks the variant of the kernel `normalize` that suits the first Vulkan device, and runs it.

mod shaders {
    include!(concat!(env!("OUT_DIR"), "/shaders.rs"));
}

use ash::vk;
use shaders::kernels::normalize;
use shaders::vulkan::{Device, Pipeline, PipelineOptions};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROWS: usize = 100;
const COLUMNS: usize = 64;

struct Gpu {
    device: ash::Device,
    family: u32,
    memory: vk::PhysicalDeviceMemoryProperties,
}

impl Gpu {
    unsafe fn mappable_memory(&self, buffer: vk::Buffer) -> Result<vk::DeviceMemory> {
        let wanted = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        let needs = self.device.get_buffer_memory_requirements(buffer);
        let suits = |&n: &u32| {
            needs.memory_type_bits >> n & 1 == 1 && self.memory.memory_types[n as usize].property_flags.contains(wanted)
        };
        let index = (0..self.memory.memory_type_count).find(suits).ok_or("no memory can be mapped")?;
        let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
        let memory = self.device.allocate_memory(&info, None)?;
        self.device.bind_buffer_memory(buffer, memory, 0)?;
        Ok(memory)
    }

    unsafe fn dispatch_and_wait(&self, pipeline: &Pipeline, set: vk::DescriptorSet) -> Result<()> {
        let push = normalize::Push { rows: ROWS as u32 };
        let [x, y, z] = pipeline.workgroups([ROWS as u64, 1, 1]).ok_or("the grid is too large")?;

        let (device, compute) = (&self.device, vk::PipelineBindPoint::COMPUTE);
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.family);
        let pool = device.create_command_pool(&info, None)?;
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        let commands = device.allocate_command_buffers(&info)?[0];
        let to_host = vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::SHADER_WRITE)
            .dst_access_mask(vk::AccessFlags::HOST_READ);
        let (shader, host) = (vk::PipelineStageFlags::COMPUTE_SHADER, vk::PipelineStageFlags::HOST);
        device.begin_command_buffer(commands, &Default::default())?;
        device.cmd_bind_pipeline(commands, compute, pipeline.pipeline);
        device.cmd_bind_descriptor_sets(commands, compute, pipeline.layout, normalize::set::DATA, &[set], &[]);
        device.cmd_push_constants(commands, pipeline.layout, vk::ShaderStageFlags::COMPUTE, 0, push.as_bytes());
        device.cmd_dispatch(commands, x, y, z);
        device.cmd_pipeline_barrier(commands, shader, host, Default::default(), &[to_host], &[], &[]);
        device.end_command_buffer(commands)?;
        let queue = device.get_device_queue(self.family, 0);
        device.queue_submit(queue, &[vk::SubmitInfo::default().command_buffers(&[commands])], vk::Fence::null())?;
        device.queue_wait_idle(queue)?;
        device.destroy_command_pool(pool, None);
        Ok(())
    }

    unsafe fn normalize(&self, pipeline: &Pipeline, values: &mut [f32]) -> Result<()> {
        let (device, storage) = (&self.device, vk::DescriptorType::STORAGE_BUFFER);
        let size = std::mem::size_of_val(values) as u64;
        let info = vk::BufferCreateInfo::default().size(size).usage(vk::BufferUsageFlags::STORAGE_BUFFER);
        let buffer = device.create_buffer(&info, None)?;
        let memory = self.mappable_memory(buffer)?;
        let mapped = device.map_memory(memory, 0, size, Default::default())?.cast::<f32>();
        mapped.copy_from(values.as_ptr(), values.len());

        let sizes = [vk::DescriptorPoolSize { ty: storage, descriptor_count: 1 }];
        let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
        let pool = device.create_descriptor_pool(&info, None)?;
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&pipeline.set_layouts);
        let set = device.allocate_descriptor_sets(&info)?[0];
        let whole = [vk::DescriptorBufferInfo { buffer, offset: 0, range: size }];
        let write = vk::WriteDescriptorSet::default().dst_set(set).dst_binding(normalize::binding::DATA);
        device.update_descriptor_sets(&[write.descriptor_type(storage).buffer_info(&whole)], &[]);

        self.dispatch_and_wait(pipeline, set)?;
        mapped.copy_to(values.as_mut_ptr(), values.len());
        device.destroy_descriptor_pool(pool, None);
        device.destroy_buffer(buffer, None);
        device.free_memory(memory, None);
        Ok(())
    }
}

fn main() -> Result<()> {
    let value = |at: usize| (at / COLUMNS + at % COLUMNS) as f32;
    let mut values: Vec<f32> = (0..ROWS * COLUMNS).map(value).collect();
    let name = unsafe {
        let entry = ash::Entry::linked();
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        let instance = entry.create_instance(&info, None)?;
        let physical = *instance.enumerate_physical_devices()?.first().ok_or("there is no device")?;
        let families = instance.get_physical_device_queue_family_properties(physical);
        let computes = |family: &vk::QueueFamilyProperties| family.queue_flags.contains(vk::QueueFlags::COMPUTE);
        let family = families.iter().position(computes).ok_or("there is no compute queue")? as u32;
        let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);

        let described = Device::describe(&entry, &instance, physical)?;
        let variant = normalize::select(&described, normalize::Dtype::F32, None).ok_or("no variant fits")?;
        let device = described.with_features(&[variant], &info, |info| instance.create_device(physical, info, None))?;
        let pipeline = described.create_pipeline(&device, variant, &PipelineOptions::default())?;

        let gpu = Gpu { device, family, memory: instance.get_physical_device_memory_properties(physical) };
        gpu.normalize(&pipeline, &mut values)?;
        pipeline.destroy(&gpu.device);
        gpu.device.destroy_device(None);
        instance.destroy_instance(None);
        variant.name
    };
    for (at, &result) in values.iter().enumerate() {
        assert_eq!(result, value(at) / (at / COLUMNS + COLUMNS - 1) as f32, "checking the result at {at}");
    }
    println!("{name}: all {} results are right", values.len());
    Ok(())
}

// Describing a physical device.

const VULKAN_1_1: u32 = vk::API_VERSION_1_1;
const VULKAN_1_3: u32 = vk::API_VERSION_1_3;
const COOPERATIVE_MATRIX_PROPERTIES: i32 = 1000506001;
const SUBGROUP_SCOPE: u32 = 3;

/// Any of Vulkan's structs that has only 32-bit members after its head. The tables name some that `ash` lacks.
#[repr(C)]
#[derive(Clone)]
struct Structure<const WORDS: usize = 64> {
    s_type: i32,
    p_next: *mut c_void,
    words: [u32; WORDS],
}

impl<const WORDS: usize> Structure<WORDS> {
    fn new(s_type: i32) -> Self {
        Self { s_type, p_next: ptr::null_mut(), words: [0; WORDS] }
    }
}

type MatrixProperties = Structure<9>;
type GetMatrices = unsafe extern "system" fn(vk::PhysicalDevice, *mut u32, *mut MatrixProperties) -> vk::Result;

/// A product of cooperative matrices that a device offers. Each type is a `VkComponentTypeKHR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixProduct {
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub a: u32,
    pub b: u32,
    pub c: u32,
    pub result: u32,
}

/// What a physical device offers.
///
/// Lower a limit or the version, or take a size out of `subgroup_sizes`, and selection follows.
#[derive(Clone, Debug)]
pub struct Device {
    pub vendor: u32,
    /// The version to go by, as `vk::make_api_version` gives it.
    pub vulkan: u32,
    /// The default; 0 if unknown.
    pub subgroup_size: u32,
    /// All that it may run, or-ed together.
    pub subgroup_sizes: u32,
    /// In a workgroup; 0 if unknown.
    pub max_subgroups: u32,
    pub max_invocations: u32,
    pub max_local_size: [u32; 3],
    pub max_workgroups: [u32; 3],
    pub max_shared_bytes: u32,
    pub matrices: Vec<MatrixProduct>,
    controls_compute: bool,
    has_one_size: bool,
    tuned_device: i32,
    has: Vec<bool>,
}

/// Holds a valid physical device of the instance.
struct Queries<'a> {
    instance: &'a ash::Instance,
    physical_device: vk::PhysicalDevice,
    properties: vk::PhysicalDeviceProperties,
    extensions: Vec<String>,
}

fn text(characters: &[c_char]) -> String {
    let bytes: Vec<u8> = characters.iter().take_while(|&&c| c != 0).map(|&c| c as u8).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Queries<'_> {
    /// `T` must be a struct of properties that the device has.
    unsafe fn properties<T>(&self, mut structure: T) -> T {
        let mut all = vk::PhysicalDeviceProperties2 { p_next: (&mut structure as *mut T).cast(), ..Default::default() };
        unsafe { self.instance.get_physical_device_properties2(self.physical_device, &mut all) };
        structure
    }

    fn has_way(&self, vulkan: u32, way: &Way) -> bool {
        let has_extension = way.extension.is_empty() || self.extensions.iter().any(|name| name == way.extension);
        if !has_extension || way.vulkan > vulkan || (way.structure != 0 && vulkan < VULKAN_1_1) {
            return false;
        }
        let mut structure: Structure = Structure::new(way.structure);
        // SAFETY: the device has what declares the struct, and the word lies within it.
        let word = match way.source {
            Source::Nowhere => return true,
            Source::Limits => limits(&self.properties.limits)[way.word],
            Source::Properties => unsafe { self.properties(structure).words[way.word] },
            Source::CoreFeatures => unsafe {
                let features = self.instance.get_physical_device_features(self.physical_device);
                *ptr::addr_of!(features).cast::<u32>().add(way.word)
            },
            Source::Features => unsafe {
                let p_next = ptr::addr_of_mut!(structure).cast();
                let mut all = vk::PhysicalDeviceFeatures2 { p_next, ..Default::default() };
                self.instance.get_physical_device_features2(self.physical_device, &mut all);
                structure.words[way.word]
            },
        };
        word & way.mask >= way.least
    }

    fn matrices(&self, entry: &ash::Entry) -> VkResult<Vec<MatrixProduct>> {
        let name = b"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR\0";
        // SAFETY: the function of that name has that type, and fills no more structs than `count`.
        let offered = unsafe {
            let get = match entry.get_instance_proc_addr(self.instance.handle(), name.as_ptr().cast()) {
                Some(function) => std::mem::transmute::<unsafe extern "system" fn(), GetMatrices>(function),
                None => return Ok(Vec::new()),
            };
            let mut count = 0;
            get(self.physical_device, &mut count, ptr::null_mut()).result()?;
            let mut offered = vec![MatrixProperties::new(COOPERATIVE_MATRIX_PROPERTIES); count as usize];
            get(self.physical_device, &mut count, offered.as_mut_ptr()).result()?;
            offered
        };
        let product = |properties: &MatrixProperties| {
            let [m, n, k, a, b, c, result, _saturates, scope] = properties.words;
            (scope == SUBGROUP_SCOPE).then_some(MatrixProduct { m, n, k, a, b, c, result })
        };
        Ok(offered.iter().filter_map(product).collect())
    }
}

impl Device {
    /// # Safety
    ///
    /// The physical device must be one of the instance's. The instance must be for Vulkan 1.1 or later. If it is for
    /// an older version than the field `vulkan`, lower that.
    pub unsafe fn describe(
        entry: &ash::Entry,
        instance: &ash::Instance,
        physical_device: vk::PhysicalDevice,
    ) -> VkResult<Self> {
        let properties = unsafe { instance.get_physical_device_properties(physical_device) };
        let extensions = unsafe { instance.enumerate_device_extension_properties(physical_device) }?;
        let extensions = extensions.iter().map(|extension| text(&extension.extension_name)).collect();
        let queries = Queries { instance, physical_device, properties, extensions };
        let vulkan = (properties.api_version & !0xFFF).min(VULKAN_1_3);
        let mut device = Self {
            vendor: properties.vendor_id,
            vulkan,
            subgroup_size: 0,
            subgroup_sizes: 0,
            max_subgroups: 0,
            max_invocations: properties.limits.max_compute_work_group_invocations,
            max_local_size: properties.limits.max_compute_work_group_size,
            max_workgroups: properties.limits.max_compute_work_group_count,
            max_shared_bytes: properties.limits.max_compute_shared_memory_size,
            matrices: Vec::new(),
            controls_compute: false,
            has_one_size: false,
            tuned_device: ANY,
            has: WAYS.iter().map(|way| queries.has_way(vulkan, way)).collect(),
        };
        if vulkan >= VULKAN_1_1 {
            device.describe_subgroups(&queries);
            device.find_tuning(&queries);
        }
        if device.meets(&COOPERATIVE_MATRICES) {
            device.matrices = queries.matrices(entry)?;
        }
        Ok(device)
    }

    fn describe_subgroups(&mut self, queries: &Queries<'_>) {
        let size = unsafe { queries.properties(vk::PhysicalDeviceSubgroupProperties::default()) }.subgroup_size;
        let mut control = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        if self.meets(&SIZE_PROPERTIES) {
            control = unsafe { queries.properties(control) };
        }
        let (mut least, mut most) = (control.min_subgroup_size, control.max_subgroup_size);
        if (least == 0 || most == 0) && self.runs_its_size() && !self.meets(&SIZE_CONTROL) {
            (least, most) = (size, size);
        }
        self.subgroup_sizes = (0..8).map(|bit| 1 << bit).filter(|size| (least..=most).contains(size)).sum();
        self.subgroup_size = if size == 0 { most } else { size };
        self.max_subgroups = control.max_compute_workgroup_subgroups;
        self.has_one_size = least != 0 && least == most;
        self.controls_compute =
            self.subgroup_sizes != 0 && control.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE);
    }

    /// Intel's drivers report their largest subgroup size, and pick one for each shader.
    fn runs_its_size(&self) -> bool {
        const INTEL: u32 = 0x8086;
        self.vendor != 0 && self.vendor != INTEL
    }

    /// Tuning results hold for one device with one version of its driver.
    fn find_tuning(&mut self, queries: &Queries<'_>) {
        let (name, mut driver) = (text(&queries.properties.device_name), queries.properties.driver_version.to_string());
        if self.meets(&DRIVER_PROPERTIES) {
            let named = unsafe { queries.properties(vk::PhysicalDeviceDriverProperties::default()) };
            driver = format!("{} {}", text(&named.driver_name), text(&named.driver_info));
        }
        let found = TUNED_DEVICES.iter().position(|tuned| tuned.name == name && tuned.driver == driver);
        self.tuned_device = found.map_or(ANY, |index| index as i32);
    }

    /// The index of the first of its ways that the device has.
    fn way_to_meet(&self, need: &Need) -> Option<usize> {
        need.ways.iter().copied().find(|&way| self.has[way] && WAYS[way].vulkan <= self.vulkan)
    }

    fn can_require_size(&self) -> bool {
        self.controls_compute && self.meets(&SIZE_CONTROL) && self.meets(&FULL_SUBGROUPS)
    }

    fn meets(&self, need: &Need) -> bool {
        self.way_to_meet(need).is_some()
    }
}

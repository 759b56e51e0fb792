// Hides the findings, files and variants that the filter leaves out. Without it, the page shows everything.
const form = document.getElementById("filter");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function filter() {
    const words = form.text.value.toLowerCase().split(/\s+/);
    const matches = (text) => words.every((word) => text.toLowerCase().includes(word));
    const kind = form.kind.value;
    const severity = form.severity.value;
    for (const file of all("section.file")) {
        const findings = all(".finding", file);
        for (const finding of findings) {
            const isOther = (kind && kind !== finding.dataset.kind) || (severity && severity !== finding.dataset.severity);
            finding.hidden = isOther || !matches(finding.textContent);
        }
        const isWanted = !severity && (!kind || (kind === "unreached" && "unreached" in file.dataset));
        file.hidden = findings.every((finding) => finding.hidden) && !(isWanted && matches(file.dataset.name));
    }
    for (const failure of all(".failure")) failure.hidden = !matches(failure.textContent);
    for (const kernel of all("details.kernel")) {
        const rows = all("tbody tr", kernel);
        for (const row of rows) row.hidden = !matches(`${kernel.dataset.name} ${row.textContent}`);
        kernel.hidden = rows.every((row) => row.hidden);
    }
    const findings = all(".finding");
    form.count.value = `${findings.filter((finding) => !finding.hidden).length} of ${findings.length} findings`;
}

form.hidden = false;
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
// Not every browser opens a folded listing to show a link's target.
document.addEventListener("click", (event) => {
    const target = event.target.hash && document.getElementById(event.target.hash.slice(1));
    target?.closest?.("details")?.setAttribute("open", "");
});
filter();

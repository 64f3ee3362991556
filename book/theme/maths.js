// Typesets the formulas that `cargo course book-maths` marked.
document.addEventListener("DOMContentLoaded", () => {
    for (const formula of document.querySelectorAll(".maths")) {
        const displayMode = formula.classList.contains("display");
        katex.render(formula.textContent, formula, { displayMode, throwOnError: false });
    }
});
